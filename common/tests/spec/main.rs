//! Specs as people write them, and what a node gets from them.

mod cloud;
mod cluster;
mod enrollment;
mod host_files;
mod limits;
mod network;
mod ports;
mod proxy;
mod reading;
mod reference;
mod support;
mod system;
mod talos;
mod volumes;
