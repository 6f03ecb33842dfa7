//! Every decision about one copy, as a function from facts to a verdict. The first arm that fits wins.

pub mod algorithm;
pub mod dependency;
pub mod removal;
pub mod standing;
pub mod upkeep;

#[cfg(test)]
mod tests;
