//! `packages`, `units`, `hostname`, `modules`, `sysctl` and `environment`.
