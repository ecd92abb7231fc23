//! Random C programs of weak, static, dead, archived, identical and tail-calling functions.

use fastrand::Rng;

/// Those that start with `lib` go into an archive.
pub const FILES: [&str; 5] = ["main", "other", "third", "libone", "libtwo"];

const HIDDEN: &str = "visibility(\"hidden\")";

/// The text of each of `FILES`, which needs `probe.h` and the macro `SECTION(name)`.
pub struct Program {
    pub sources: [String; 5],
}

fn pick<'t>(random: &mut Rng, choices: &[&'t str]) -> &'t str {
    choices[random.usize(..choices.len())]
}

fn probe(random: &mut Rng) -> String {
    format!("{}, {}", pick(random, &["shop", "queue"]), pick(random, &["a", "b__c", "d"]))
}

fn section(random: &mut Rng) -> &'static str {
    pick(random, &["", "", "", "", "SECTION(mine)", "SECTION(yours)"])
}

/// Every file has these static functions, under the same names and often with the same code.
fn static_functions(random: &mut Rng, file: usize) -> String {
    let kept = "__attribute__((noinline)) static";
    let offset = if random.bool() { file } else { 0 };
    let mut text = format!(
        "{} {kept} int own(int n) {{ FIRE({}, n + {offset}); return n + 1; }}\n",
        section(random),
        probe(random)
    );
    text += &format!("{} {kept} void last(int n) {{ REFER(shop); CALL(shop, tail, n * {file}); }}\n", section(random));
    text += &format!("{kept} int outer(int n) {{ FIRE({}, n); return own(n) + 2; }}\n", probe(random));
    text += &format!("static inline int quick(int n) {{ FIRE({}, n); return n ^ 1; }}\n", probe(random));
    text
}

/// A function calls only later ones, so every program ends. A weak one uses nothing of its own file.
fn body(random: &mut Rng, later: std::ops::Range<usize>, is_weak: bool) -> String {
    let mut body = String::new();
    for _ in 0..random.usize(1..5) {
        body += &match random.u8(..if is_weak { 4 } else { 8 }) {
            0 => format!("FIRE({}, n);", probe(random)),
            1 => format!("if (ON({})) n += {};", probe(random), random.u8(1..)),
            2 | 3 if later.is_empty() => String::new(),
            2 | 3 => format!("n = f{}(n + 1) & 1023;", random.usize(later.clone())),
            4 => "n = own(n);".to_owned(),
            5 => "n = outer(n);".to_owned(),
            6 => "n = quick(n) + quick(n + 2);".to_owned(),
            _ => "last(n);".to_owned(),
        };
    }
    body
}

impl Program {
    pub fn new(random: &mut Rng) -> Self {
        let count = random.usize(4..12);
        let is_weak: Vec<bool> = (0..count).map(|_| random.u8(..3) == 0).collect();
        // A weak function that is exported would be called through dyld, which the emulator lacks.
        let attributes: Vec<&str> =
            is_weak.iter().map(|&weak| if weak || random.bool() { HIDDEN } else { "" }).collect();
        let mut sources =
            FILES.map(|_| "#include \"probe.h\"\nKEEP int hook(int), twin0(int), twin1(int), twin2(int), knob(int), like0(int), like1(int);\n".to_owned());
        for (file, text) in sources.iter_mut().enumerate() {
            for (function, attribute) in attributes.iter().enumerate() {
                *text += &format!("__attribute__(({attribute})) int f{function}(int);\n");
            }
            *text += &static_functions(random, file);
        }
        for (function, &is_weak) in is_weak.iter().enumerate() {
            let definition =
                format!("int f{function}(int n) {{ {} return n; }}\n", body(random, function + 1..count, is_weak));
            let home = random.usize(..FILES.len());
            if is_weak {
                // The copies do the same by different code.
                sources[home] += &format!("__attribute__((weak, noinline)) {definition}");
                let other = (home + random.usize(1..FILES.len())) % FILES.len();
                sources[other] += &format!("__attribute__((weak, noinline, optnone)) {definition}");
            } else {
                let inlining = pick(random, &["", "__attribute__((noinline))"]);
                sources[home] += &format!("{} {inlining} {definition}", section(random));
            }
        }
        // These have the same code once patched, and sometimes the same probe.
        for twin in 0..3 {
            let name = pick(random, &["a", "d"]);
            sources[random.usize(..FILES.len())] +=
                &format!("KEEP int twin{twin}(int n) {{ FIRE(shop, {name}, n); return n + 9; }}\n");
        }
        let default = random.usize(..3);
        sources[default] += "__attribute__((weak)) KEEP int hook(int n) { FIRE(shop, usual, n); return n + 1; }\n";
        if random.bool() {
            sources[(default + random.usize(1..3)) % 3] +=
                "KEEP int hook(int n) { FIRE(shop, special, n); return n + 2; }\n";
        }
        // These differ only in a constant, so their pseudo-probe records are alike, and those of `knob` are the same.
        for like in 0..2 {
            sources[random.usize(..FILES.len())] += &format!("KEEP int like{like}(int n) {{ return n + 2{like}; }}\n");
        }
        let default = random.usize(..3);
        sources[default] += "__attribute__((weak)) KEEP int knob(int n) { return n + 30; }\n";
        sources[(default + random.usize(1..3)) % 3] += "KEEP int knob(int n) { return n + 31; }\n";
        let calls = format!(
            "n = f0(hook(like1(knob(n)))); n = twin0(n); n = twin{}(n); return f{}(n);",
            random.usize(1..3),
            random.usize(..count)
        );
        sources[0] += &format!("int main(int n) {{ FIRE(shop, start, n); {calls} }}\n");
        Self { sources }
    }
}
