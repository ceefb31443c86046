// Work without the GIL.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <optional>

namespace feedline {

// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack, which aborts
// the process at the first C++ destructor. Such a thread sleeps here until the process has ended.
class Released {
 public:
  Released() : state_(PyEval_SaveThread()) {}
  Released(const Released&) = delete;
  ~Released() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* const state_;
};

// Releases the GIL only for work that takes longer than handing it over and getting it back.
class ReleasedIfLarge {
 public:
  static constexpr size_t kLeastBytes = size_t{1} << 18;

  explicit ReleasedIfLarge(size_t bytes) {
    if (bytes >= kLeastBytes) released_.emplace();
  }

 private:
  std::optional<Released> released_;
};

}  // namespace feedline
