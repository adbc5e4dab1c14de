//! Parses a Java pattern and writes its translation. An exact translation has the same matches and groups as the
//! original. A loose translation matches more, and serves as a fast prefilter.

use regex_syntax::hir::ClassUnicode;

use super::SyntaxError;
use super::class;
use super::escape::{self, Escape};
use super::flags::Flags;
use super::lines::{Anchors, Lines, TERMINATORS};
use super::scanner::Scanner;

/// How deep brackets may nest. The engines allow little more, and the limit also keeps the parser's stack from
/// overflowing.
const MAX_DEPTH: usize = 50;

const LINE_BREAK: &str = r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])";

/// A pattern that matches the empty text at every position.
const NOTHING: &str = "(?:)";

/// How faithful a translation is to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// Match exactly what Java matches, in a text whose lines are as described.
    Exact(Lines),
    /// Match everything that Java matches and possibly more, in any text, using only what a fast automaton can run.
    Loose,
}

/// A translated pattern, and the facts that decide which engine can run it.
pub struct Translation {
    /// The pattern in Rust's syntax. Its groups have numbers, but no names.
    pub text: String,
    /// The name that each group had in Java's pattern, if any, starting with group 1.
    pub groups: Vec<Option<String>>,
    /// Whether the pattern uses look-around, a back-reference or another feature that automata lack.
    pub needs_backtracking: bool,
    /// Whether the pattern has `\b` or `\B`, which need a slower automaton on text that is not ASCII.
    pub has_word_boundaries: bool,
    /// The argument for [`Lines::of`], which tells whether a text needs a translation of its own.
    pub anchors: Anchors,
}

/// Translates a Java pattern, or says why Java or Weir cannot run the pattern.
pub fn translate(pattern: &str, target: Target) -> Result<Translation, SyntaxError> {
    let out = Translation {
        text: String::new(),
        groups: Vec::new(),
        needs_backtracking: false,
        has_word_boundaries: false,
        anchors: Anchors::None,
    };
    let mut translator = Translator { scanner: Scanner::new(pattern), target, out };
    let whole = translator.alternatives(0)?;
    if translator.scanner.take().is_some() {
        return Err(translator.scanner.error("a ) closes no group"));
    }
    Ok(Translation { text: whole.text, ..translator.out })
}

pub fn deeper(depth: usize, scanner: &Scanner) -> Result<usize, SyntaxError> {
    let too_deep = || scanner.error(format!("brackets nest over {MAX_DEPTH} deep")).with_help("write it more simply");
    (depth < MAX_DEPTH).then_some(depth + 1).ok_or_else(too_deep)
}

impl Translation {
    /// Returns the number of the group that has this name.
    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.groups.iter().position(|known| known.as_deref() == Some(name)).map(|index| index + 1)
    }
}

type LookAround = fn(Lines, Flags) -> Option<&'static str>;

struct Translator {
    scanner: Scanner,
    target: Target,
    out: Translation,
}

/// Part of the translation.
#[derive(Default)]
struct Fragment {
    text: String,
    /// Whether the fragment can consume characters. An anchor or a look-around cannot.
    has_width: bool,
}

impl Translator {
    /// Translates alternatives up to a `)` or the end of the pattern.
    fn alternatives(&mut self, depth: usize) -> Result<Fragment, SyntaxError> {
        let mut all = Fragment::default();
        while !self.scanner.is_at(")") {
            if self.scanner.eat("|") {
                all.text.push('|');
                continue;
            }
            // In Java, a count that follows nothing repeats the empty text.
            let atom = if self.scanner.is_at("{") {
                Fragment::default()
            } else {
                match self.atom(depth)? {
                    Some(only_flags) if only_flags.text.is_empty() => continue,
                    Some(atom) => atom,
                    None => break,
                }
            };
            let repeated = self.repetition(atom)?;
            all.text += &repeated.text;
            all.has_width |= repeated.has_width;
        }
        Ok(all)
    }

    fn atom(&mut self, depth: usize) -> Result<Option<Fragment>, SyntaxError> {
        let Some(symbol) = self.scanner.take() else { return Ok(None) };
        let flags = self.scanner.flags;
        Ok(Some(match symbol.syntax() {
            Some('(') => self.group(deeper(depth, &self.scanner)?)?,
            Some('[') => Fragment::of_class(&class::read(&mut self.scanner, depth)?),
            Some('\\') => self.escape()?,
            Some('^') if flags.multiline => self.anchor(Anchors::EveryLine, Lines::line_start, r"\A"),
            Some('^') => Fragment::position(r"\A"),
            Some('$') if flags.multiline => self.anchor(Anchors::EveryLine, Lines::line_end, r"\z"),
            Some('$') => self.anchor(Anchors::LastLine, Lines::last_line_end, r"\z"),
            Some('.') if flags.dot_all => Fragment::of_class(&class::all_but([])),
            Some('.') if flags.unix_lines => Fragment::of_class(&class::all_but(['\n'])),
            Some('.') => Fragment::of_class(&class::all_but(TERMINATORS)),
            Some(mark @ ('?' | '*' | '+')) => {
                return Err(self.scanner.error(format!("a {mark} has nothing to repeat")));
            }
            _ => self.literal(symbol.character.into()),
        }))
    }

    fn literal(&self, code: u32) -> Fragment {
        Fragment::of_class(&class::of_range(code, code, self.scanner.flags))
    }

    fn anchor(&mut self, anchors: Anchors, look_around: LookAround, otherwise: &str) -> Fragment {
        let Target::Exact(lines) = self.target else { return Fragment::position(NOTHING) };
        let look_around = look_around(lines, self.scanner.flags);
        self.out.anchors = self.out.anchors.max(anchors);
        self.out.needs_backtracking |= look_around.is_some();
        Fragment::position(look_around.unwrap_or(otherwise))
    }

    fn escape(&mut self) -> Result<Fragment, SyntaxError> {
        let letter = match escape::read(&mut self.scanner)? {
            Escape::Literal(code) => return Ok(self.literal(code)),
            Escape::Class(members) => return Ok(Fragment::of_class(&members)),
            Escape::Other(letter) => letter,
        };
        self.out.needs_backtracking |= letter == 'G';
        self.out.has_word_boundaries |= matches!(letter, 'b' | 'B');
        Ok(match letter {
            'b' | 'B' | 'G' if self.target == Target::Loose => Fragment::position(NOTHING),
            'A' | 'z' | 'b' | 'B' | 'G' => Fragment::position(&format!(r"\{letter}")),
            'Z' => self.anchor(Anchors::LastLine, Lines::last_line_end, r"\z"),
            'R' => Fragment { text: LINE_BREAK.to_owned(), has_width: true },
            '1'..='9' => {
                let (mut group, groups) = (letter as usize - '0' as usize, self.out.groups.len());
                // More digits count only while they name a group that has begun.
                let longer =
                    |group, next: char| Some(group * 10 + next.to_digit(10)? as usize).filter(|&it| it <= groups);
                while let Some(longer) = self.scanner.take_as(|next| longer(group, next)) {
                    group = longer;
                }
                self.back_reference(group)
            }
            'k' if self.scanner.eat("<") => {
                let name = self.scanner.name_until('>')?;
                let unknown = || self.scanner.error(format!("no earlier group is called {name}"));
                let group =
                    self.out.group_named(&name).ok_or_else(|| unknown().with_help("name one with (?<name>…)"))?;
                self.back_reference(group)
            }
            'N' | 'X' => {
                let help = r"write characters by number, as in \\u00e9, and \\P{M}\\p{M}* for a letter with its marks";
                return Err(self.scanner.error(format!(r"\{letter} is not supported")).with_help(help));
            }
            _ => return Err(self.scanner.error(format!(r"\{letter} is not an escape"))),
        })
    }

    fn back_reference(&mut self, group: usize) -> Fragment {
        self.out.needs_backtracking = true;
        let flag = if self.scanner.flags.ignores_case { "i" } else { "" };
        let text = if self.target == Target::Loose { "(?s:.*)".to_owned() } else { format!(r"(?{flag}:\{group})") };
        Fragment { text, has_width: true }
    }

    /// Translates the group that follows a `(`.
    fn group(&mut self, depth: usize) -> Result<Fragment, SyntaxError> {
        let outer_flags = self.scanner.flags;
        let special = ["?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|opening| self.scanner.eat(opening));
        let opening = if let Some(opening) = special {
            self.out.needs_backtracking = true;
            opening
        } else if self.scanner.eat("?<") {
            let name = self.group_name()?;
            self.out.groups.push(Some(name));
            ""
        } else if self.scanner.eat("?") {
            if self.flags()? == ')' {
                // Flags without a colon apply until the end of the enclosing group.
                return Ok(Fragment::default());
            }
            "?:"
        } else {
            self.out.groups.push(None);
            ""
        };
        let inner = self.alternatives(depth)?;
        if !self.scanner.eat(")") {
            return Err(self.scanner.error("a ( is never closed"));
        }
        self.scanner.flags = outer_flags;
        let looks_around = opening.ends_with(['=', '!']);
        let text = match self.target {
            Target::Exact(_) => format!("({opening}{})", inner.text),
            Target::Loose if looks_around => NOTHING.to_owned(),
            Target::Loose => format!("(?:{})", inner.text),
        };
        Ok(Fragment { text, has_width: inner.has_width && !looks_around })
    }

    fn group_name(&mut self) -> Result<String, SyntaxError> {
        let name = self.scanner.name_until('>')?;
        let is_word = name.starts_with(char::is_alphabetic) && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if !is_word || self.out.group_named(&name).is_some() {
            let help = "give each group a name of its own, made of a letter and then letters or digits";
            return Err(self.scanner.error(format!("a group cannot be called \"{name}\"")).with_help(help));
        }
        Ok(name)
    }

    /// Applies the flags that follow `(?`, and returns the `)` or `:` that ends the flags.
    fn flags(&mut self) -> Result<char, SyntaxError> {
        let mut on = true;
        loop {
            match self.scanner.take().and_then(|symbol| symbol.syntax()) {
                Some(end @ (')' | ':')) => return Ok(end),
                Some('-') if on => on = false,
                Some(letter) if self.scanner.flags.set(letter, on) => {}
                _ => {
                    let help = "write (?:…), (?<name>…), (?>…), a look-around, or flags out of (?idmsuxU)";
                    return Err(self.scanner.error("a (? starts no kind of group").with_help(help));
                }
            }
        }
    }

    /// Applies the quantifier that follows the atom, if there is a quantifier.
    fn repetition(&mut self, atom: Fragment) -> Result<Fragment, SyntaxError> {
        let Some((least, most)) = self.bounds()? else { return Ok(atom) };
        let is_lazy = self.scanner.eat("?");
        let is_possessive = !is_lazy && self.scanner.eat("+") && self.target != Target::Loose;
        let Fragment { mut text, has_width } = atom;
        // Under a possessive quantifier, Java does not backtrack into one repetition of a group to let the next
        // repetition match.
        if is_possessive && text.starts_with('(') {
            text = format!("(?>{text})");
        }
        let text = match (least, most) {
            _ if has_width => {
                let most = most.map_or(String::new(), |most| most.to_string());
                format!("{text}{{{least},{most}}}{}", if is_lazy { "?" } else { "" })
            }
            // The backtracking engine refuses to repeat a zero-width match, and matching it once is equivalent.
            (1.., _) => text,
            _ if is_lazy || most == Some(0) => format!("(?:|{text})"),
            _ => format!("(?:{text}|)"),
        };
        self.out.needs_backtracking |= is_possessive;
        Ok(Fragment { text: if is_possessive { format!("(?>{text})") } else { text }, has_width })
    }

    fn bounds(&mut self) -> Result<Option<(u32, Option<u32>)>, SyntaxError> {
        if !self.scanner.eat("{") {
            return Ok(self.scanner.take_as(|mark| match mark {
                '?' => Some((0, Some(1))),
                '*' => Some((0, None)),
                '+' => Some((1, None)),
                _ => None,
            }));
        }
        let least = self.scanner.number(10).ok_or_else(|| self.scanner.error("a { starts no count"))?;
        let most = if self.scanner.eat(",") { self.scanner.number(10) } else { Some(least) };
        if !self.scanner.eat("}") || most.is_some_and(|most| most < least) {
            return Err(self.scanner.error("a count is not of the form {2}, {2,} or {2,5}"));
        }
        Ok(Some((least, most)))
    }
}

impl Fragment {
    fn of_class(members: &ClassUnicode) -> Self {
        Self { text: class::write(members), has_width: true }
    }

    fn position(assertion: &str) -> Self {
        Self { text: assertion.to_owned(), has_width: false }
    }
}
