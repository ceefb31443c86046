// Folds a run of crops, flips and resizes into as few passes over the pixels as give the same result.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "image/effects.h"

namespace feedline {

// Index i shows pixel `origin + step * i` of what lies beneath if it is within `filled`, and black otherwise.
struct Axis {
  int64_t size, origin = 0, step = 1;
  Span filled;

  explicit Axis(int64_t size) : size(size), filled{0, size} {}
  void crop(int64_t start, int64_t length);
  void flip();
  bool padded() const { return filled.size() != size; }
};

struct Window {
  Axis x, y;

  explicit Window(Size size) : x(size.width), y(size.height) {}
  Size size() const { return {x.size, y.size}; }
  bool padded() const { return x.padded() || y.padded(); }
};

// Look through `before`; then, if there is an `after`, resample to `scaled` and look through that.
struct Pass {
  Window before;
  bool transposed = false;  // before.x runs down the stored picture
  Size scaled{};
  std::optional<Window> after{};
  Interpolation interpolation = Interpolation::kBilinear;
  Fill fill{};           // where `last()` is padded
  double pad_value = 0;  // around an OpenCV resize; a negative one repeats the edge

  const Window& last() const { return after ? *after : before; }
  bool shows_all_of(Size size) const {
    return !after && before.size() == size && !before.padded() && before.x.step > 0 && before.y.step > 0;
  }
  Window& last() { return after ? *after : before; }
};

struct Erasure {
  const RandomErasing* step;
  uint64_t key;
};

using Operation = std::variant<Pass, Recolor, Warp, Blur, Extension, Erasure>;

struct Plan {
  std::vector<Operation> operations;  // the first and the last are passes
  std::vector<Erasure> of_normalized;
  int bucket = 0;
  bool mirrored = false;  // by the steps

  Size size() const { return std::get<Pass>(operations.back()).last().size(); }
};

// `keys[i]` seeds `steps[i]`; `orientation` is the EXIF value. Masks get the geometry alone, by nearest neighbour.
Plan plan_of(Size stored, int orientation, const std::vector<Step>& steps, const uint64_t* keys, bool masks);

}  // namespace feedline
