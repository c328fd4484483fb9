//! The three levels that people grant, `read`, `write` and `admin`, as sets of the engine's rights.
//!
//! The roles and permissions of the three protocols are narrower, and name their rights one by one.

use super::Model;
use super::Right::{
    self, Accounts, Admin, Monitor, Operate, Organizations, Read, ReadTasks, Write, WriteTasks,
};

/// The levels, each by the right that it is named for.
pub const LEVELS: [Right; 3] = [Read, Write, Admin];

/// Every right that a level gives in `place`.
pub fn rights_of_level(level: Right, place: &[impl AsRef<str>]) -> Vec<Right> {
    let is_in = |model: Model| place.first().is_none_or(|first| first.as_ref() == model.place());
    let holds_organization = is_in(Model::Series) && place.len() <= 2;
    let holds_server = is_in(Model::Documents) && place.len() <= 1;
    let further: &[(Right, bool)] = match level {
        Read => &[(ReadTasks, holds_organization), (Monitor, holds_server)],
        Write => &[(WriteTasks, holds_organization)],
        Admin => &[(Accounts, true), (Organizations, holds_organization), (Operate, holds_server)],
        _ => &[],
    };
    let further = further.iter().filter(|(_, applies)| *applies).map(|(right, _)| *right);
    [level].into_iter().chain(further).collect()
}
