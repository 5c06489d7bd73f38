//! Everything that only looks: reports, reasons and the audit of invariants.

mod invariants;
mod report;
mod why;
