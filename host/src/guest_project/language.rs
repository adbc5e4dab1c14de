//! The languages that have a project template, with the tools and commands for each.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    Go,
    C,
    Python,
    #[value(alias = "javascript")]
    Js,
}

pub struct Guide {
    pub title: &'static str,
    /// The language's folder in `guest-interceptors/templates`.
    pub template: &'static str,
    /// The file that the author edits.
    pub source: &'static str,
    /// The tools that a build needs, and how to install them.
    pub needs: &'static str,
    pub lint: &'static str,
    /// The folders that the tools create in a project. Both git and the check for changed sources ignore them.
    pub generated: &'static [&'static str],
}

impl Language {
    pub fn guide(self) -> Guide {
        match self {
            Self::Rust => Guide {
                title: "Rust",
                template: "rust",
                source: "src/lib.rs",
                needs: "Rust from https://rustup.rs, and then `rustup target add wasm32-unknown-unknown`",
                lint: "cargo fmt --check && cargo clippy --all-targets -- -D warnings && cargo test",
                generated: &["target"],
            },
            Self::Go => Guide {
                title: "Go",
                template: "go",
                source: "guest.go",
                needs: "Go 1.24 or later: `brew install go`, `snap install go --classic` or https://go.dev/dl",
                lint: "gofmt -d . && GOOS=wasip1 GOARCH=wasm go vet -trimpath ./...",
                generated: &[],
            },
            Self::C => Guide {
                title: "C",
                template: "c",
                source: "guest.c",
                needs: "clang with wasi-libc: `pipx install ziglang`, or on Debian \
                        `apt install clang lld wasi-libc libclang-rt-dev-wasm32`",
                lint: "cc -std=c11 -Wall -Wextra -Wpedantic -Wno-attributes -Werror -fsyntax-only *.c weir/*.c",
                generated: &[],
            },
            Self::Python => Guide {
                title: "Python",
                template: "python",
                source: "guest.py",
                needs: "componentize-py: `python3 -m venv .venv && .venv/bin/pip install -r requirements-dev.txt`",
                lint: ".venv/bin/ruff format --check && .venv/bin/ruff check && .venv/bin/mypy .",
                generated: &[".venv", "__pycache__"],
            },
            Self::Js => Guide {
                title: "JavaScript",
                template: "js",
                source: "guest.js",
                needs: "Node.js 20.19 or later, and then `npm install`",
                lint: "npm run lint",
                generated: &["node_modules"],
            },
        }
    }
}
