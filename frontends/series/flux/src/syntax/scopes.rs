//! Turns names into slots while the parser reads, so that running a script looks up no name.

use foldhash::HashMap;

use super::Slot;

#[derive(Default)]
struct Scope<'a> {
    names: HashMap<&'a str, Slot>,
    locals: usize,
    captures: Vec<Slot>,
}

/// The script's top level, then each function that the parser is inside.
#[derive(Default)]
pub(super) struct Scopes<'a> {
    top: Scope<'a>,
    functions: Vec<Scope<'a>>,
}

impl<'a> Scopes<'a> {
    pub(super) fn enter_function(&mut self) {
        self.functions.push(Scope::default());
    }

    /// Gives the slots, in the function around it, of what the function captured.
    pub(super) fn leave_function(&mut self) -> Vec<Slot> {
        self.functions.pop().unwrap_or_default().captures
    }

    /// Gives `name` the next local slot. False if the same function has already defined it.
    pub(super) fn define(&mut self, name: &'a str) -> bool {
        let scope = self.functions.last_mut().unwrap_or(&mut self.top);
        scope.locals += 1;
        !matches!(scope.names.insert(name, Slot::Local(scope.locals - 1)), Some(Slot::Local(_)))
    }

    /// Finds `name`, passing it down as a capture through each function in between.
    pub(super) fn resolve(&mut self, name: &'a str) -> Option<Slot> {
        let owner = self.functions.iter().rposition(|scope| scope.names.contains_key(name));
        let mut slot = *owner.map_or(&self.top, |at| &self.functions[at]).names.get(name)?;
        for scope in &mut self.functions[owner.map_or(0, |at| at + 1)..] {
            scope.captures.push(slot);
            slot = Slot::Captured(scope.captures.len() - 1);
            scope.names.insert(name, slot);
        }
        Some(slot)
    }
}
