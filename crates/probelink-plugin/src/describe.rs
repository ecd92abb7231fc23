//! From ld64's lists of symbols to one DOF.

use std::error::Error;

use probelink_dtrace::dof::{Builder, Encoded, SIZE_LIMIT};
use probelink_dtrace::{DataModel, Symbol};

const CPU_ARCH_ABI64: i32 = 0x0100_0000;

fn parse(name: &[u8]) -> Result<Symbol<'_>, Box<dyn Error>> {
    Symbol::parse(name)?.ok_or_else(|| format!("{} is not a DTrace symbol", name.escape_ascii()).into())
}

/// The DOF, and warnings.
pub(crate) fn describe(
    cpu_type: i32,
    type_names: &[&[u8]],
    site_symbols: &[&[u8]],
    functions: &[&[u8]],
) -> Result<(Encoded, Vec<String>), Box<dyn Error>> {
    let as_site = |name| match parse(name)? {
        Symbol::Site(site) => Ok::<_, Box<dyn Error>>(site),
        Symbol::Type(other) => Err(format!("{} is given as a site", other.as_str()).into()),
    };
    let provider = as_site(site_symbols.first().ok_or("there is no site to describe")?)?.provider();
    let model = if cpu_type & CPU_ARCH_ABI64 == 0 { DataModel::Ilp32 } else { DataModel::Lp64 };
    let mut builder = Builder::new(provider, model);
    for name in type_names {
        match parse(name)? {
            Symbol::Type(symbol) => builder.add_type_symbol(symbol)?,
            Symbol::Site(other) => return Err(format!("{} is given as a type name", other.as_str()).into()),
        }
    }
    for (name, function) in site_symbols.iter().zip(functions) {
        builder.add_site(as_site(name)?, function)?;
    }
    let built = builder.finish().map_err(|error| format!("probe {provider}:{}: {}", error.probe, error.cause))?;
    let warnings = built.warnings.iter().map(|warning| format!("provider {provider}: {warning}")).collect();
    let Ok([only]) = <[Encoded; 1]>::try_from(built.dofs) else {
        return Err(format!(
            "provider {provider} needs a DOF of {SIZE_LIMIT} bytes or more, which the kernel drops; \
             `probelink link` splits it"
        )
        .into());
    };
    Ok((only, warnings))
}
