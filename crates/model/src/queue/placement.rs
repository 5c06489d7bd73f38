//! Rules that choose an application's queue. Both of YARN's formats come down to these.

/// One rule. The first that matches and gives a queue, or rejects, decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlacementRule {
    pub matches: PlacementMatch,
    pub action: PlacementAction,
    /// What happens when the queue neither exists nor can be created. `PlaceDefault` for the colon-separated format.
    pub fallback: Fallback,
}

/// The applications that a rule is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlacementMatch {
    /// `u:%user`, `%application`, or type `user` with `*`.
    All,
    User(String),
    /// Any of the user's groups.
    Group(String),
    /// The application's name.
    Application(String),
}

/// What a rule does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlacementAction {
    /// Places the application. JSON's policies are spelt as paths: `primaryGroupUser` under the parent `root.groups` is
    /// `root.groups.%primary_group.%user`.
    Place {
        /// A full path, a short name, or a parent's short name and a leaf. A part may be `%user`, `%primary_group`,
        /// `%secondary_group`, `%application`, `%specified` or `%default`.
        queue: String,
        /// Whether a missing queue is created where its parent allows it.
        create: bool,
    },
    /// Changes what `%default` and `Fallback::PlaceDefault` mean for the rules that follow.
    SetDefault(String),
    Reject,
}

/// What a rule does when its queue is not to be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    Skip,
    PlaceDefault,
    Reject,
}
