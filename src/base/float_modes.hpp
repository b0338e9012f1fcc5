#pragma once

#include <cfenv>

namespace tilemeans::detail {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing.
class DefaultFloatModes {
 public:
  DefaultFloatModes() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatModes(const DefaultFloatModes&) = delete;
  DefaultFloatModes& operator=(const DefaultFloatModes&) = delete;
  ~DefaultFloatModes() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace tilemeans::detail
