//! The system's own `dtrace`, which traces. Ours may stand before it on the PATH.

use std::ffi::OsString;
use std::path::PathBuf;

use probelink_files::is_self;

/// The letters that take an operand, in the `dtrace` of macOS, FreeBSD or illumos.
const WITH_OPERAND: &[u8] = b"bcDfIiLMmnoPpsUWxX";

/// Whether `words` have `-h` or `-G`, or ask about this program.
fn is_for_us(words: &[OsString]) -> bool {
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let letters = match word.as_encoded_bytes() {
            b"--help" | b"--version" => return true,
            b"--" => break,
            b"-arch" => b"x".as_slice(),
            [b'-', b'-', ..] => continue,
            [b'-', letters @ ..] => letters,
            _ => continue,
        };
        match letters.iter().position(|letter| b"hG".contains(letter) || WITH_OPERAND.contains(letter)) {
            Some(at) if b"hG".contains(&letters[at]) => return true,
            Some(at) if at + 1 == letters.len() => _ = words.next(),
            _ => {}
        }
    }
    false
}

/// The `dtrace` to hand `words` to, if they are not for us. It comes after every copy of this program on the PATH, so two
/// installations never hand them back and forth.
pub fn for_arguments(words: &[OsString]) -> Option<PathBuf> {
    if is_for_us(words) {
        return None;
    }
    let all = Vec::from_iter(which::which_all_global("dtrace").ok()?);
    all.rsplit(|path| is_self(path)).next()?.first().cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_is_no_flag() {
        let is_ours = |text: &str| is_for_us(&Vec::from_iter(text.split(' ').map(OsString::from)));
        assert_eq!(["-h", "-Chs a.d", "-arch arm64 -s a.d -G", "-xnolibs -64 -h"].map(is_ours), [true; 4]);
        assert_eq!(
            ["-l", "-Pshop", "-c -h", "-qn -G", "-arch arm64 -s a.d", "-s a.d -- -h", "-V"].map(is_ours),
            [false; 7]
        );
    }
}
