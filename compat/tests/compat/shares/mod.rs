//! Queue set-ups that must settle at the same shares on stock YARN and on Heddle.
//!
//! Each set-up is two tests, one for each product, that expect the same numbers unless a comment says otherwise.

/// Declares the tests `NAME::on_stock` and `NAME::on_heddle` for each function `NAME(Product)`.
macro_rules! on_both_products {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn on_stock() -> anyhow::Result<()> {
                super::$name(heddle_compat::Product::Stock)
            }

            #[test]
            fn on_heddle() -> anyhow::Result<()> {
                super::$name(heddle_compat::Product::Heddle)
            }
        }
    )+};
}

mod admission;
mod capacities;
mod placement;
mod preemption;
mod trial;
mod users;
