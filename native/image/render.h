// Carries out one pass: reads the region that it needs, and writes finished rows.
#pragma once

#include "image/kernels.h"

namespace feedline {

struct Canvas {
  uint8_t* data;
  int channels;
  const Normalization* normalization;  // null for interleaved bytes
};

// By how much a source may be shrunk as it is read for that pass, if it can be by `most`.
int shrink_for(const Pass& pass, int most);

// Holds one thread's scratch memory.
class Renderer {
 public:
  Renderer(const Kernels& kernels, Item item) : kernels_(kernels), item_(item) {}

  void render(const Pass& pass, PixelSource& source, const Canvas& canvas);

 private:
  View read_upright(const Pass& pass, PixelSource& source, Region wanted, int shrink);
  void resample(const Pass& pass, PixelSource& source, const Canvas& canvas);
  void resample_across_first(const Pass& pass, const View& view, const Canvas& canvas);
  void resample_nearest(const Pass& pass, const View& view, const Canvas& canvas);
  template <typename Value>
  void resample_wide(const Pass& pass, const View& view, const Canvas& canvas);
  template <typename Value>
  void resize_as_opencv(const Pass& pass, PixelSource& source, const Canvas& canvas);
  template <typename RowAt>
  void write_rows(const Window& window, const Fill& fill, const Canvas& canvas, RowAt row_at);

  const Kernels& kernels_;
  const Item item_;
  Filter across_, down_;
  Buffer upright_, blended_, resampled_, padded_;
};

}  // namespace feedline
