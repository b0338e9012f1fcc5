#pragma once

/// Marks the public API; everything else in the library is hidden.
#define TILEMEANS_API __attribute__((visibility("default")))
