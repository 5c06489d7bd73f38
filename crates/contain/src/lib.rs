//! Starts, tracks, measures, limits and kills a family of processes.
