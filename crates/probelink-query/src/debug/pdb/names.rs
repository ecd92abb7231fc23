//! The names of inlined functions, which a PDB keeps in its streams of ids and of types.

use foldhash::HashMap;
use pdb2::{FallibleIterator, IdData, IdFinder, IdIndex, IdInformation, TypeFinder, TypeInformation};

use crate::error::{Cause, Fallible};
use crate::store::Store;

pub(super) struct InlineeNames<'t, 'a> {
    ids: IdFinder<'t>,
    types: TypeFinder<'t>,
    store: &'a Store,
    known: HashMap<IdIndex, &'a str>,
}

impl<'t, 'a> InlineeNames<'t, 'a> {
    pub fn new(ids: &'t IdInformation, types: &'t TypeInformation, store: &'a Store) -> Fallible<Self> {
        let mut names = Self { ids: ids.finder(), types: types.finder(), store, known: HashMap::default() };
        let mut items = ids.iter();
        while items.next()?.is_some() {
            names.ids.update(&items);
        }
        let mut items = types.iter();
        while items.next()?.is_some() {
            names.types.update(&items);
        }
        Ok(names)
    }

    /// With its class or namespace.
    fn spell(&self, id: IdIndex) -> Fallible<String> {
        let (scope, name) = match self.ids.find(id)?.parse()? {
            IdData::MemberFunction(member) => (self.types.find(member.parent)?.parse()?.name(), member.name),
            IdData::Function(function) => {
                match function.scope.map(|scope| self.ids.find(scope)?.parse()).transpose()? {
                    Some(IdData::String(scope)) => (Some(scope.name), function.name),
                    _ => (None, function.name),
                }
            }
            _ => return Err(Cause::new("cut or damaged PDB: an inlined call is of no function")),
        };
        Ok(scope.map_or(name.to_string().into_owned(), |scope| format!("{scope}::{name}")))
    }

    pub fn get(&mut self, id: IdIndex) -> Fallible<&'a str> {
        if let Some(name) = self.known.get(&id) {
            return Ok(name);
        }
        let name = self.store.keep_text(self.spell(id)?);
        self.known.insert(id, name);
        Ok(name)
    }
}
