//! A DXIL shader, with the debug information in it or in its PDB. An address is the number of an instruction.

mod numbering;
mod scopes;

use std::io::Read;
use std::ops::Range;

use numbering::Numbered;
use probelink::Address;
use probelink_formats::FormatError;
use probelink_formats::dxil::{Container, Place, Program, SourceInfo};
use scopes::Scopes;

use crate::debug::msf;
use crate::debug::search::Search;
use crate::debug::source::{File, Source};
use crate::error::{Cause, Fallible};
use crate::model::{Compilation, Frame, Row, Unit};
use crate::store::Store;
use crate::symbols::Symbols;

/// The stream of a shader's PDB that holds its container.
const CONTAINER_STREAM: u16 = 5;
const MAX_SOURCE_BYTES: usize = 256 << 20;

pub(super) struct Shader<'a> {
    program: Program<'a>,
    numbered: Numbered<'a>,
    scopes: Scopes,
    files: Vec<File>,
    compilation: Option<Compilation>,
}

/// The container that `bytes` are, or that they hold as a PDB.
pub(crate) fn container_of<'a>(bytes: &'a [u8], store: &'a Store) -> Fallible<Container<'a>> {
    if !msf::is_pdb(bytes) {
        return Ok(Container::parse(bytes)?);
    }
    match msf::guarded(|| Ok(msf::open(bytes)?.raw_stream(pdb2::StreamIndex(CONTAINER_STREAM))?))? {
        Some(stream) if Container::is_one(stream.as_slice()) => {
            Ok(Container::parse(store.keep(stream.as_slice().to_vec().into()))?)
        }
        _ => Err(Cause::new("this PDB is not a shader's; if it is a Windows program's, name the program")),
    }
}

fn inflate(stored: &[u8], size: usize) -> Result<Vec<u8>, FormatError> {
    if size > MAX_SOURCE_BYTES {
        return Err(FormatError::new("its sources are larger than the limit of 256 MiB"));
    }
    let mut text = Vec::new();
    match flate2::read::ZlibDecoder::new(stored).take(size as u64 + 1).read_to_end(&mut text) {
        Ok(length) if length == size => Ok(text),
        _ => Err(FormatError::new("cut or damaged shader: its sources cannot be decompressed")),
    }
}

impl<'a> Shader<'a> {
    pub fn open(search: &mut Search<'_, 'a>) -> Fallible<Self> {
        let image = search.image;
        let own = container_of(image.bytes, image.store)?;
        let mut found = None;
        if !own.has_debug_program() && !msf::is_pdb(image.bytes) {
            let mismatch = |bytes| {
                let digest = container_of(bytes, image.store)?.digest();
                Ok((digest.is_none() || digest != own.digest()).then_some("it is the PDB of another shader"))
            };
            found = search.read_pdb(own.pdb_name(), mismatch, |bytes| {
                let pdb = container_of(bytes, image.store)?;
                Ok((Self::read(&own, &pdb, image.store)?, pdb))
            })?;
        }
        let (shader, debug) = match found {
            Some(found) => found,
            None => (Self::read(&own, &own, image.store)?, own),
        };
        if !debug.has_debug_program() && shader.compilation.is_some() {
            search.warnings.push("its PDB is slim: it has the sources and no lines; compile with -Zi".to_owned());
        }
        Ok(shader)
    }

    /// `debug` is the PDB's container, or `own` again.
    fn read(own: &Container<'a>, debug: &Container<'a>, store: &'a Store) -> Fallible<Self> {
        let bitcode = if debug.has_debug_program() { debug.bitcode()? } else { own.bitcode()? };
        let sources = debug.source_info(inflate)?;
        let program = match bitcode {
            Some(bitcode) => Program::read(bitcode)?,
            None if sources.is_some() => Program::default(),
            None => return Err(Cause::new("the shader has no DXIL; one of shader model 5 or before cannot be read")),
        };
        let sources = if sources.is_some() { sources } else { SourceInfo::of_module(&program.module)? };
        let scopes = Scopes::read(&program.module)?;
        let mut files: Vec<File> = scopes.files().map(|path| (path, None)).collect();
        let mut compilation = None;
        if let Some(SourceInfo { files: texts, main_file, defines, arguments, .. }) = sources {
            files.extend(texts.into_iter().map(|(path, text)| (path.into(), Some(text.into()))));
            compilation = Some(Compilation { main_file, defines, arguments });
        }
        Ok(Self { numbered: Numbered::new(&program, &scopes, store)?, program, scopes, files, compilation })
    }

    /// The instruction's own place, and then those of the calls through which it was inlined.
    fn places(&self, address: Address) -> Fallible<Vec<Place>> {
        const MAX_DEPTH: usize = 1024;
        let mut places = Vec::from_iter(self.numbered.place(address));
        while let Some(call) = places.last().and_then(|place| place.inlined_at) {
            if places.len() == MAX_DEPTH {
                return Err(Cause(format!("calls are inlined more than {MAX_DEPTH} deep")));
            }
            places.push(Place::of_node(&self.program.module, call)?);
        }
        Ok(places)
    }
}

impl<'a> Source<'a> for Shader<'a> {
    fn frames(&self, address: Address, detailed: bool) -> Fallible<Vec<Frame>> {
        self.places(address)?.iter().map(|place| self.scopes.frame(place, detailed)).collect()
    }

    fn defers_to_symbols(&self) -> bool {
        false
    }

    fn scopes(&self, address: Address) -> Fallible<Vec<usize>> {
        let mut identities = Vec::new();
        for place in self.places(address)?.iter().rev() {
            identities.push(place.inlined_at.map_or_else(|| self.scopes.function_node(place), Ok)?.0);
        }
        Ok(identities)
    }

    fn rows(&self, range: Range<Address>) -> Fallible<Vec<Row>> {
        let row = |(address, place): &(Address, Place)| {
            Ok(Row { address: *address, size: 1, location: self.scopes.location(place)? })
        };
        self.numbered.within(range).iter().map(row).collect()
    }

    fn files(&self) -> Fallible<Vec<File>> {
        Ok(self.files.clone())
    }

    fn units(&self) -> Fallible<Vec<Unit>> {
        let mut units = self.scopes.units.clone();
        if let Some(compilation) = self.compilation.as_ref().filter(|_| units.is_empty()) {
            units.push(Unit { name: compilation.main_file.clone(), folder: String::new() });
        }
        Ok(units)
    }

    fn compilation(&self) -> Option<&Compilation> {
        self.compilation.as_ref()
    }

    fn symbols(&self) -> Option<Symbols<'a>> {
        Some(Symbols::of_functions(self.numbered.functions.clone()))
    }
}
