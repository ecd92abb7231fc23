//! Headers against those of Apple's generator.

use probelink_dtrace::provider::Providers;
use serde_json::Value;
use testkit::{files_in, name_of, repository};

fn header(source: &str) -> String {
    Providers::parse("test.d", source).unwrap().header("test.h")
}

fn strings(value: &Value) -> Vec<&str> {
    value.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
}

/// The lines that a provider must have, in order.
fn wanted_lines(provider: &Value) -> Vec<String> {
    let field = |value: &Value, key: &str| value[key].as_str().unwrap().to_owned();
    // Apple's order of typedef names is that of a hash table.
    let stem = field(provider, "typedefs_symbol").split('$').take(3).collect::<Vec<_>>().join("$");
    let names: String =
        strings(&provider["typedef_names_sorted"]).iter().map(|name| format!("${}", hex::encode(name))).collect();
    let mut lines = vec![
        format!("#define {} \"{}\"", field(provider, "stability_macro"), field(provider, "stability_symbol")),
        format!("#define {} \"{stem}{names}\"", field(provider, "typedefs_macro")),
    ];
    let probes = provider["probes"].as_array().unwrap();
    for probe in probes {
        let arguments: Vec<_> =
            (0..probe["macro_arg_count"].as_u64().unwrap()).map(|index| format!("arg{index}")).collect();
        lines.push(format!("#define\t{}({}) \\", field(probe, "macro"), arguments.join(", ")));
        lines.push(format!("#define\t{}() \\", field(probe, "enabled_macro")));
    }
    for probe in probes {
        let types = Some(strings(&probe["c_parameter_types"]).join(", ")).filter(|types| !types.is_empty());
        lines.push(format!(
            "extern void {}({});",
            &field(probe, "probe_symbol")[1..],
            types.as_deref().unwrap_or("void")
        ));
        lines.push(format!("extern int {}(void);", &field(probe, "isenabled_symbol")[1..]));
    }
    lines
}

#[test]
fn has_apples_symbols_macros_and_prototypes() {
    let paths = files_in(&repository("tests/vectors/header"), ".d");
    assert!(paths.len() > 10);
    for path in paths {
        let (name, source) = (name_of(&path), std::fs::read_to_string(&path).unwrap());
        let wanted: Value =
            serde_json::from_slice(&std::fs::read(path.with_extension("expected.json")).unwrap()).unwrap();
        let Some(providers) = wanted["providers"].as_array() else {
            assert!(Providers::parse(&name, &source).is_err(), "{name}");
            continue;
        };
        let header = header(&source);
        let mut lines = header.lines();
        for wanted in providers.iter().flat_map(wanted_lines) {
            assert!(lines.any(|line| line == wanted), "{name} lacks {wanted}");
        }
    }
}

#[test]
fn takes_the_d_of_real_providers() {
    let source = "
        #pragma D option quiet
        typedef struct { int fd; struct { char *host; union { int v4; long v6; } ip; } peer; enum { IN, OUT = 1 << 2 } way; } conn_t;
        typedef struct { string name; } info_t; // translated
        translator info_t < conn_t *c > { name = copyinstr((uintptr_t)c->peer.host); };
        provider net {
            probe open(conn_t *c, struct later *l, struct never *n) : (info_t *c);
        };
        struct later { int a : 3, b[2]; };";
    let header = header(source);
    assert!(header.contains("(const conn_t *, const struct later *, const struct never *);"), "{header}");
    assert!(header.contains("\nstruct never;\n") && !header.contains("\nstruct later;\n"));
}

#[test]
fn a_thousand_probes_come_in_order() {
    let probes: String = (0..1000).rev().map(|index| format!("probe p{index:03}(int);")).collect();
    let header = header(&format!("provider many {{ {probes} }};"));
    let prototypes: Vec<_> = header.lines().filter(|line| line.starts_with("extern void")).collect();
    assert!(prototypes.len() == 1000 && prototypes.is_sorted());
}

#[test]
fn errors_have_their_place() {
    let deep = format!("struct a {{ {} }};", "struct {".repeat(100_000));
    for (source, place) in [
        ("provider a {\n probe x();\n probe x(int);\n};", (3, 8)),
        ("provider a { probe x(); }", (1, 26)),
        ("/* é */ provider a1 { probe x(); };", (1, 18)),
        ("\r\n/* never closed", (2, 1)),
    ] {
        let error = Providers::parse("test.d", source).unwrap_err();
        assert_eq!((error.line, error.column), place, "{error}");
    }
    assert!(Providers::parse("test.d", &deep).unwrap_err().message.contains("64"));
}
