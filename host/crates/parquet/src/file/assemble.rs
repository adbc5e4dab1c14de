//! Joins the values and levels of leaves into rows again. This is the reverse of `shred`.

use std::io;

use super::layout::{Levels, Shape};
use super::leaf::Leaf;
use crate::row::{NULL, damaged, insert_count, put_code};

/// How many of a leaf's levels, and how many of its values, have gone into rows.
#[derive(Clone, Copy, Default)]
struct Cursor {
    level: usize,
    value: usize,
}

pub struct Assembler<'a> {
    leaves: &'a [Leaf],
    cursors: Vec<Cursor>,
}

impl<'a> Assembler<'a> {
    pub fn new(leaves: &'a [Leaf]) -> Self {
        Self { leaves, cursors: vec![Cursor::default(); leaves.len()] }
    }

    /// Appends one value of each shape to the row.
    pub fn put(&mut self, shapes: &[Shape], at: Levels, row: &mut Vec<u8>) -> io::Result<()> {
        for shape in shapes {
            let leaves = shape.leaves();
            let (first, leaf) = (leaves.start, &self.leaves[leaves.start]);
            let definition = *leaf.definitions.get(self.cursors[first].level).ok_or_else(damaged)?;
            match shape {
                Shape::Leaf(_) if definition == leaf.present => {
                    let Cursor { level, value } = &mut self.cursors[first];
                    leaf.put_value(*value, row)?;
                    (*level, *value) = (*level + 1, *value + 1);
                }
                Shape::Struct { fields, .. } if definition > at.null => {
                    put_code(row, 0);
                    self.put(fields, at.in_struct(), row)?;
                }
                Shape::List { parts, .. } if definition > at.null + 1 => {
                    let (start, inside, mut count) = (row.len(), at.in_list(), 0);
                    while count == 0 || leaf.repetitions.get(self.cursors[first].level) == Some(&inside.lists) {
                        self.put(parts, inside, row)?;
                        count += 1;
                    }
                    insert_count(row, start, count);
                }
                _ => {
                    let is_empty_list = matches!(shape, Shape::List { .. }) && definition > at.null;
                    if is_empty_list {
                        put_code(row, 0)
                    } else {
                        row.push(NULL)
                    }
                    self.cursors[leaves].iter_mut().for_each(|cursor| cursor.level += 1);
                }
            }
        }
        Ok(())
    }
}
