//! What a cloud's facts do to a node.
