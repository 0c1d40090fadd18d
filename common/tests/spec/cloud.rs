//! A cloud's facts in a spec.
