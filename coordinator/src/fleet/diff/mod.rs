//! What applying a spec would change, node by node.
