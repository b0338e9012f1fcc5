#pragma once

// Stand-in for NVTX, which also does nothing unless a profiler is attached.

inline int nvtxRangePushA(const char*) { return 0; }
inline int nvtxRangePop() { return 0; }
