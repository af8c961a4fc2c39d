//! Ferry's benchmarks and the comparison with its peers.
