//! Follows `docs/tutorial.md` to the letter.

use super::modules::equip;
use crate::support::walkthrough;

#[test]
#[ignore = "needs the guests' toolchains"]
fn the_tutorial_prints_what_it_says() {
    walkthrough::follow(include_str!("../../docs/tutorial.md"), |shell| _ = equip(shell));
}
