//! Splits rows into the values and levels of their leaves.

use std::io;

use bytes::Bytes;

use super::layout::{Levels, Shape};
use super::leaf::Leaf;
use crate::row::take_code;

pub struct Shredder<'a, 'l> {
    /// The part of `block` that is still to be split.
    pub rest: &'a [u8],
    pub block: &'a Bytes,
    pub leaves: &'l mut [Leaf],
}

impl Shredder<'_, '_> {
    /// Takes one value of each shape. `repetition` is the level of the outermost list that moves on here.
    pub fn take(&mut self, shapes: &[Shape], at: Levels, repetition: i16) -> io::Result<()> {
        for shape in shapes {
            let (absent, definition) = match (shape, take_code(&mut self.rest)?) {
                (&Shape::Leaf(index), Some(code)) => {
                    let leaf = &mut self.leaves[index];
                    leaf.push_levels(leaf.present, repetition);
                    leaf.push_value(code, &mut self.rest, self.block)?;
                    continue;
                }
                (Shape::Struct { fields, .. }, Some(_)) => {
                    self.take(fields, at.in_struct(), repetition)?;
                    continue;
                }
                (Shape::List { parts, .. }, Some(count @ 1..)) => {
                    let inside = at.in_list();
                    self.take(parts, inside, repetition)?;
                    (1..count).try_for_each(|_| self.take(parts, inside, inside.lists))?;
                    continue;
                }
                (Shape::List { .. }, Some(0)) => (shape.leaves(), at.null + 1),
                (_, None) => (shape.leaves(), at.null),
            };
            self.leaves[absent].iter_mut().for_each(|leaf| leaf.push_levels(definition, repetition));
        }
        Ok(())
    }
}
