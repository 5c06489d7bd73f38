//! File systems that containers' resources and logs live on.
