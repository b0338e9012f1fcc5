#pragma once

namespace tilemeans::detail {

/// A function of cuBLAS, which is loaded on first use so that a program starts without it.
/// Null if the library or the function is missing.
void* cublas_symbol(const char* name);

}  // namespace tilemeans::detail
