#pragma once

namespace tilemeans::detail {

/// Integer dot products on x86, which Highway's targets do not tell apart. The first two count only
/// together with the target of their width.
struct DotProducts {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool amx_int8 = false;
};

const DotProducts& dot_products();

/// Asks Linux, once, to let this process use the AMX tile registers.
bool may_use_amx();

}  // namespace tilemeans::detail
