#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>

namespace tilemeans::testing {

/// Succeeds if `text` holds every one of `parts`.
inline ::testing::AssertionResult mentions(std::string_view text,
                                           std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (text.find(part) == std::string_view::npos) {
      return ::testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
    }
  }
  return ::testing::AssertionSuccess();
}

/// Succeeds if `action` throws an `Expected` whose message holds every one of `parts`.
template <class Expected, class Action>
::testing::AssertionResult fails_with(const Action& action,
                                      std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Expected& error) {
    return mentions(error.what(), parts);
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tilemeans::testing
