//! A C++ program for Windows of any size, which needs no header.

use std::fmt::Write;

use anyhow::Result;

use crate::target::Target;
use crate::work::Work;

const HEADER: &str = "namespace store {
extern volatile int sink;
template <class T> struct Box {
    T value;
    T get() const {
        sink += 1;
        return value;
    }
    void add(T more) {
        if (more > 3)
            value += get() * more;
        sink = int(value);
    }
};
template <class T, int N> inline T total(Box<T> &box, T step) {
    for (int i = 0; i < sink + N; i++)
        box.add(step + i);
    return box.get();
}
}
";

/// Compiles this many files of this many functions, with pseudo probes, and gives the names of the objects.
pub fn compile(work: &Work, files: usize, functions: usize, flags: &str) -> Result<Vec<String>> {
    work.write("store.h", HEADER);
    for file in 0..files {
        let mut text = "#include \"store.h\"\nusing namespace store;\n".to_owned();
        if file == 0 {
            text += "volatile int store::sink;\nextern \"C\" int entry() { return sink; }\n";
        }
        for number in 0..functions {
            let name = format!("{file}_{number}");
            let kind = ["int", "long long", "unsigned char"][number % 3];
            writeln!(
                text,
                "__attribute__((noinline)) static int own{name}(int n) {{ return sink * n + 1{file}0{number}; }}"
            )?;
            writeln!(text, "struct Shop{name} {{ {kind} sell(Box<{kind}> &, const char *) const; }};")?;
            writeln!(text, "{kind} Shop{name}::sell(Box<{kind}> &box, const char *text) const {{")?;
            writeln!(
                text,
                "    box.add(own{name}(*text));\n    return total<{kind}, {number}>(box, text[{file}]);\n}}"
            )?;
        }
        work.write(&format!("{file}.cc"), text);
    }
    let names = |ending: &'static str| (0..files).map(move |file| format!("{file}.{ending}"));
    let compiler = Target("coff").compiler().inside(work.path(""));
    compiler.words(flags).arg("-fpseudo-probe-for-profiling").args(names("cc")).text()?;
    Ok(names("o").collect())
}

/// Builds `out.exe` and `out.pdb` from such files.
pub fn build(work: &Work, files: usize, functions: usize) -> Result<()> {
    let objects = compile(work, files, functions, "-g -gcodeview -gcolumn-info")?;
    let flags = "/entry:entry /subsystem:console /debug /brepro /pdbaltpath:out.pdb /pdbsourcepath:/src /out:out.exe";
    work.run("lld-link-22").words(flags).args(objects).text().map(drop)
}
