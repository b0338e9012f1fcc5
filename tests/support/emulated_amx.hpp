#pragma once

#include "kernels/cpu/byte_kernels.hpp"

namespace tilemeans::testing {

/// The AMX kernel on tile instructions that are emulated as Intel's manual describes them. What
/// would fault on a processor throws `std::logic_error`.
const detail::ByteKernel& emulated_amx_kernel();

}  // namespace tilemeans::testing
