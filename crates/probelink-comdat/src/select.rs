//! One copy of each group, by lld-link's rules, and the order in which children can follow their parents.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::error::{Error, Rule};
use crate::fate::Fate;
use crate::input::{Group, Input, Key, Membership, Selection};
use crate::per_piece::PerPiece;
use crate::units::{ObjectId, PieceId, PieceIndex};

/// The variants of lld-link's rules.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rules {
    /// Different selections for one key conflict, except that `any` and `largest` act as `largest`.
    #[default]
    Standard,
    /// Also, `any` and `same-size` act as `same-size`, which accepts equal declared sizes. GCC's objects need this.
    MinGw,
}

/// The result of selection, before liveness is known.
#[derive(Debug, Clone)]
pub struct Selected {
    pub(crate) fates: PerPiece<Fate>,
    /// Each child with its parent, parents first.
    pub(crate) children: Vec<(PieceId, PieceId)>,
}

impl Selected {
    /// The fate of each piece if everything is live.
    pub fn fates(&self) -> &PerPiece<Fate> {
        &self.fates
    }
}

#[derive(Clone, Copy)]
struct Candidate<'i, 'a> {
    object: ObjectId,
    input: &'i Input<'a>,
    group: &'i Group<'a>,
    /// A copy that took over keeps the rule under which it did.
    selection: Selection,
}

/// The rule under which `new` takes over from `old`, or `None` if `old` stays.
fn compete(old: &Candidate, new: &Candidate, rules: Rules) -> Result<Option<Selection>, Rule> {
    use Selection::{Any, ExactMatch, Largest, SameSize};
    if old.group.ordinary || new.group.ordinary {
        return Err(Rule::Ordinary);
    }
    let selection = match (old.selection, new.selection) {
        (a, b) if a == b => a,
        (Any, Largest) | (Largest, Any) => Largest,
        (Any, SameSize) | (SameSize, Any) if rules == Rules::MinGw => SameSize,
        (a, b) => return Err(Rule::MixedKinds(a, b)),
    };
    let (first, second) = (&old.input[old.group.leader], &new.input[new.group.leader]);
    let declared_alike = old.group.declared_size.is_some() && old.group.declared_size == new.group.declared_size;
    match selection {
        Any => Ok(None),
        Largest => Ok((second.size > first.size).then_some(Largest)),
        SameSize if first.size == second.size || rules == Rules::MinGw && declared_alike => Ok(None),
        SameSize => Err(Rule::SameSize(first.size, second.size)),
        ExactMatch if first.contents == second.contents => Ok(None),
        ExactMatch => Err(Rule::ExactMatch),
        Selection::NoDuplicates | Selection::Newest => Err(Rule::NoDuplicates),
    }
}

/// Picks one copy of each group among `inputs`, which are in link order. The first conflict is the error.
pub fn select<'a>(inputs: &[impl AsRef<Input<'a>>], rules: Rules) -> Result<Selected, Error> {
    let objects = || inputs.iter().enumerate().map(|(index, input)| (ObjectId(index as u32), input.as_ref()));
    let group_count = objects().map(|(_, input)| input.groups().len()).sum();
    let mut contest_of_key: HashMap<&Key, u32> = HashMap::with_capacity_and_hasher(group_count, Default::default());
    let (mut winners, mut contest_of_group) = (Vec::<Candidate>::new(), Vec::with_capacity(group_count));
    for (object, input) in objects() {
        if !input.is_consistent() {
            return Err(Error::DanglingIndex { object: input.name().to_owned() });
        }
        for group in input.groups() {
            if group.selection == Selection::Newest {
                return Err(Error::Newest { object: input.name().to_owned(), key: group.key.to_string() });
            }
            let new = Candidate { object, input, group, selection: group.selection };
            let mut contest = winners.len() as u32;
            if !matches!(group.key, Key::Private(_)) {
                match contest_of_key.entry(&group.key) {
                    Entry::Occupied(entry) => contest = *entry.get(),
                    Entry::Vacant(entry) => _ = entry.insert(contest),
                }
            }
            contest_of_group.push(contest as usize);
            let Some(old) = winners.get_mut(contest as usize) else {
                winners.push(new);
                continue;
            };
            let outcome = compete(old, &new, rules).map_err(|rule| {
                let (first, second) = (old.input.name().to_owned(), input.name().to_owned());
                Error::Conflict { key: group.key.to_string(), first, second, rule }
            })?;
            if let Some(selection) = outcome {
                *old = Candidate { selection, ..new };
            }
        }
    }
    drop(contest_of_key);

    let mut selected = Selected { fates: PerPiece::new(inputs, Fate::Kept), children: Vec::new() };
    let mut contests = &contest_of_group[..];
    for (object, input) in objects() {
        for (index, piece) in (0..).map(PieceIndex).zip(input.pieces()) {
            selected.fates[object.piece(index)] = match piece.membership {
                Membership::Alone => Fate::Kept,
                Membership::Orphan => Fate::Orphan,
                Membership::Group(group) => match winners[contests[group.0 as usize]] {
                    winner if winner.object == object && std::ptr::eq(winner.group, &input[group]) => Fate::Kept,
                    winner => Fate::Lost { winner: winner.object.piece(winner.group.leader) },
                },
            };
        }
        contests = &contests[input.groups().len()..];
        order_children(object, input, &mut selected.children)?;
    }
    selected.follow_parents();
    Ok(selected)
}

/// Appends the object's children, each after its parent, however the object orders them.
fn order_children(object: ObjectId, input: &Input, children: &mut Vec<(PieceId, PieceId)>) -> Result<(), Error> {
    // The walk that first reached each piece. Meeting the current one again means a cycle.
    let mut reached_by = vec![None; input.pieces().len()];
    for start in (0..input.pieces().len() as u32).map(PieceIndex) {
        let (chain_start, mut piece) = (children.len(), start);
        while reached_by[piece.0 as usize].is_none() {
            reached_by[piece.0 as usize] = Some(start);
            let Some(parent) = input[piece].parent else { break };
            children.push((object.piece(piece), object.piece(parent)));
            if reached_by[parent.0 as usize] == Some(start) {
                let cycle =
                    children[chain_start..].iter().map(|link| link.0.piece).skip_while(|&child| child != parent);
                let name = |piece: PieceIndex| String::from_utf8_lossy(input[input[piece].section].name).into_owned();
                let sections = cycle.chain([parent]).take(16).map(name).collect();
                return Err(Error::Cycle { object: input.name().to_owned(), sections });
            }
            piece = parent;
        }
        children[chain_start..].reverse();
    }
    Ok(())
}
