//! Resolves the abbreviations of time zones that Java and Go print, such as `CEST`.
//!
//! An ambiguous abbreviation, such as `CST`, is resolved only if the guest's configured zone settles its meaning.

use super::Offsets;
use super::cursor::Cursor;

/// Each offset in minutes, with its abbreviations. An abbreviation that is marked with `?` is ambiguous or little
/// known, and is accepted only if the guest's configured zone has that offset.
const NAMES: [(i32, &str); 39] = [
    (-660, "NUT? SST?"),
    (-600, "CKT HAST HST TAHT"),
    (-570, "MART"),
    (-540, "AKST GAMT HADT HDT"),
    (-480, "AKDT PST"),
    (-420, "MST PDT"),
    (-360, "CST? EAST GALT MDT"),
    (-300, "ACT? CDT? COT EASST ECT? EST PET"),
    (-240, "AMT? AST? BOT CLT? EDT GYT PYT? VET"),
    (-210, "NST"),
    (-180, "ADT ART? BRT CLST CLT? FKT GFT PMST PYST PYT? ROTT SRT UYT WGT?"),
    (-150, "NDT"),
    (-120, "BRST EGT? FNT GST? PMDT WGST? WGT?"),
    (-60, "AZOT CVT EGST? EGT? WGST?"),
    (0, "AZOST EGST? WET"),
    (60, "BST? CET MET WAT? WEST"),
    (120, "CAT CEST EET? MEST SAST WAT?"),
    (180, "AST? EAT EEST EET? IDT MSK SYOT TRT"),
    (210, "IRST"),
    (240, "AMT? AZT GET GST? MUT RET SAMT SCT"),
    (270, "AFT IRDT"),
    (300, "ALMT? AQTT MAWT MVT ORAT PKT QOST? QYZT TFT TJT TMT UZT VOST? YEKT"),
    (330, "IST?"),
    (345, "NPT"),
    (360, "ALMT? BDT BST? BTT IOT KGT OMST QOST? VOST? XJT"),
    (390, "CCT? MMT"),
    (420, "CXT DAVT HOVT ICT KRAT NOVT WIB"),
    (480, "AWST BNT CHOT CST? HKT IRKT MYT PHT SGT ULAT WITA"),
    (525, "ACWST"),
    (540, "JST KST PWT TLT WIT YAKT"),
    (570, "ACST"),
    (600, "AEST CHUT CHST DDUT PGT VLAT"),
    (630, "ACDT LHST"),
    (660, "AEDT BST? KOST LHDT MAGT NCT NFT PONT SAKT SBT SRET VUT"),
    (720, "ANAT FJT GILT MHT NFST NRT NZST PETT TVT WAKT WFT"),
    (765, "CHAST"),
    (780, "NZDT PHOT TKT TOT WSST"),
    (825, "CHADT"),
    (840, "LINT"),
];

/// Abbreviations that have a special offset in a few named zones. The offset alone cannot identify these zones, because
/// many other zones have that offset and use the abbreviation differently.
const LOCAL: [(&str, i32, &[&str]); 5] = [
    ("IST", 60, &["Europe/Dublin", "Eire"]),
    ("IST", 120, &["Asia/Jerusalem", "Asia/Tel_Aviv", "Israel"]),
    ("PST", 480, &["Asia/Manila"]),
    ("CST", -300, &["America/Havana", "Cuba"]),
    ("CDT", -240, &["America/Havana", "Cuba"]),
];

/// The zone or offset that a time's text states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Offset {
    /// Seconds east of UTC.
    Fixed(i32),
    /// An abbreviation in capitals, padded with NUL.
    Named([u8; 5]),
}

impl Offset {
    pub fn read(cursor: &mut Cursor) -> Option<Self> {
        let length = cursor.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (letters, rest) = cursor.0.split_at(length);
        if length < 3 || letters.eq_ignore_ascii_case(b"UTC") || letters.eq_ignore_ascii_case(b"GMT") {
            return cursor.offset().map(Self::Fixed);
        }
        let mut name = [0; 5];
        name.get_mut(..length)?.copy_from_slice(letters);
        cursor.0 = rest;
        Some(Self::Named(name.map(|letter| letter.to_ascii_uppercase())))
    }

    /// Returns the offset in seconds at the local time `wall`, which is in seconds too. Returns `None` for an
    /// abbreviation that is unknown, or that is ambiguous in `zone`.
    pub fn at(self, wall: i64, zone: &mut impl Offsets) -> Option<i32> {
        let name = match &self {
            Self::Fixed(offset) => return Some(*offset),
            Self::Named(name) => str::from_utf8(name).ok()?.trim_end_matches('\0'),
        };
        let is_here = |zones: &[&str]| zones.iter().any(|it| it.eq_ignore_ascii_case(zone.name()));
        if let Some((_, minutes, _)) = LOCAL.iter().find(|(local, _, zones)| *local == name && is_here(zones)) {
            return Some(minutes * 60);
        }
        let mut is_own = |offset: i32| zone.offset_at(wall - i64::from(offset)) == offset;
        let meaning = |&(minutes, names): &(i32, &str)| {
            let mark = names.split(' ').find_map(|it| it.strip_prefix(name).filter(|mark| ["", "?"].contains(mark)))?;
            (mark.is_empty() || is_own(minutes * 60)).then_some(minutes * 60)
        };
        NAMES.iter().filter(|(_, names)| names.contains(name)).find_map(meaning)
    }
}
