//! Splits rows into the values and levels of their leaves.

use std::io;

use super::layout::{Levels, Shape};
use super::leaf::Leaf;
use crate::row::take_code;

/// Takes one value of each shape off the row. `repetition` is the level of the outermost list that moves on here.
pub fn shred(row: &mut &[u8], shapes: &[Shape], at: Levels, repetition: i16, all: &mut [Leaf]) -> io::Result<()> {
    for shape in shapes {
        let absent = |leaves: &mut [Leaf], level| leaves.iter_mut().for_each(|it| it.push_levels(level, repetition));
        match (shape, take_code(row)?) {
            (&Shape::Leaf(index), Some(code)) => {
                let leaf = &mut all[index];
                leaf.push_levels(leaf.present, repetition);
                leaf.push_value(code, row)?;
            }
            (&Shape::Leaf(index), None) => all[index].push_levels(at.null, repetition),
            (Shape::Struct { leaves, .. } | Shape::List { leaves, .. }, None) => {
                absent(&mut all[leaves.clone()], at.null)
            }
            (Shape::Struct { fields, .. }, Some(_)) => shred(row, fields, at.in_struct(), repetition, all)?,
            (Shape::List { leaves, .. }, Some(0)) => absent(&mut all[leaves.clone()], at.null + 1),
            (Shape::List { parts, .. }, Some(count)) => {
                let inside = at.in_list();
                shred(row, parts, inside, repetition, all)?;
                (1..count).try_for_each(|_| shred(row, parts, inside, inside.lists, all))?;
            }
        }
    }
    Ok(())
}
