#include "src/base/nvtx_range.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

namespace tilemeans::detail {

NvtxRange::NvtxRange(const char* name) noexcept { nvtxRangePushA(name); }
NvtxRange::~NvtxRange() { nvtxRangePop(); }

}  // namespace tilemeans::detail
#else
namespace tilemeans::detail {

NvtxRange::NvtxRange(const char* /*name*/) noexcept {}
NvtxRange::~NvtxRange() = default;

}  // namespace tilemeans::detail
#endif
