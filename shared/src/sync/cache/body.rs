//! The spec of an algorithm, from its watch event until it is applied, within a bound for all of them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::model::Content;

/// The bytes that are left for specs.
#[derive(Clone)]
pub struct Allowance(Arc<AtomicUsize>);

impl Allowance {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }
}

/// What an event brought of a spec.
#[derive(Default)]
pub struct Spec {
    pub bytes: usize,
    pub kept: Option<Box<Body>>,
}

impl Spec {
    pub fn new(content: Content) -> Self {
        Self { bytes: content.size(), kept: Some(Box::new(Body::new(content))) }
    }
}

pub struct Body {
    content: Content,
    charged_to: Option<Allowance>,
}

impl Body {
    fn new(content: Content) -> Self {
        Self { content, charged_to: None }
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    /// Returns whether it fits.
    pub fn charge(&mut self, allowance: &Allowance) -> bool {
        let fits = allowance.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(self.content.size())).is_ok();
        self.charged_to = fits.then(|| allowance.clone());
        fits
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.charged_to.iter().for_each(|allowance| _ = allowance.0.fetch_add(self.content.size(), Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::object;

    #[test]
    fn a_body_that_is_dropped_makes_room_for_another() {
        let (allowance, body) =
            (Allowance::new(15), || Body::new(object(serde_json::json!({"spec": "12345678"})).content));
        let mut first = body();
        assert!(first.charge(&allowance) && !body().charge(&allowance) && !body().charge(&allowance));
        drop(first);
        assert!(body().charge(&allowance));
    }
}
