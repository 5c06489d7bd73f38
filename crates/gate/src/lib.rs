//! Who may get in: listeners, callers and the guards of the web ports.
