//! A concurrent in-process cache with a limit in real bytes.
