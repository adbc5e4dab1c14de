//! Follows the two guides that build an interceptor. The second goes on in the project that the first makes.

use super::modules::equip;
use crate::support::walkthrough::{Walkthrough, page};

#[test]
#[ignore = "needs the guests' toolchains"]
fn writing_and_changing_an_interceptor_print_what_they_say() {
    Walkthrough::with(|shell| _ = equip(shell))
        .follow(&page("docs/guides/writing-an-interceptor.md"))
        .follow(&page("docs/guides/changing-an-interceptor.md"));
}
