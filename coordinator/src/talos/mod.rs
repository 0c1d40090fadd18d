//! Clusters of Talos machines, which run no agent.
