#include "image/webp.h"

#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>

namespace feedline {
namespace {

WebPData data_of(std::string_view text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }
std::string_view text_of(WebPData data) { return {reinterpret_cast<const char*>(data.bytes), data.size}; }

std::string_view chunk_in(const WebPDemuxer* file, const char* type) {
  WebPChunkIterator found;
  return WebPDemuxGetChunk(file, type, 1, &found) ? text_of(found.chunk) : std::string_view();
}

// libwebp crops at even places, and takes the crop's edges for the picture's when it upsamples chroma.
Span with_margin(Span span, int64_t size) {
  return {std::max<int64_t>(span.begin - 2, 0) / 2 * 2, std::min(span.end + 2, size)};
}

}  // namespace

std::string WebPSource::library() {
  const int version = WebPGetDecoderVersion();
  return "libwebp " + std::to_string(version >> 16) + "." + std::to_string(version >> 8 & 255) + "." +
         std::to_string(version & 255);
}

void WebPSource::open(std::string_view bytes, int64_t) {
  const WebPData data = data_of(bytes);
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> file(WebPDemux(&data), WebPDemuxDelete);
  WebPBitstreamFeatures features;
  WebPIterator frame;
  if (!file || WebPGetFeatures(data.bytes, data.size, &features) || features.has_animation ||
      !WebPDemuxGetFrame(file.get(), 1, &frame)) {
    throw Problem{Problem::kNotNative, {}};
  }
  frame_ = text_of(frame.fragment);
  size_ = {frame.width, frame.height};
  metadata_ = {chunk_in(file.get(), "EXIF"), chunk_in(file.get(), "XMP ")};
}

View WebPSource::read(const Region& region, int) {
  const Span x = with_margin(region.x, size_.width), y = with_margin(region.y, size_.height);
  const ptrdiff_t stride = 3 * x.size();
  WebPDecoderConfig config;
  if (!WebPInitDecoderConfig(&config)) throw Problem{Problem::kNotNative, {}};
  WebPDecoderOptions& options = config.options;
  options.use_cropping = 1;
  options.crop_left = x.begin, options.crop_top = y.begin, options.crop_width = x.size(),
  options.crop_height = y.size();
  config.output.colorspace = MODE_RGB;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {pixels_.reserve(stride * y.size()), static_cast<int>(stride),
                          static_cast<size_t>(stride * y.size())};
  if (WebPDecode(data_of(frame_).bytes, frame_.size(), &config)) throw Problem{Problem::kNotNative, {}};
  const View decoded{config.output.u.RGBA.rgba, {x.size(), y.size()}, 3, stride};
  const View view = decoded.part(
      {{region.x.begin - x.begin, region.x.end - x.begin}, {region.y.begin - y.begin, region.y.end - y.begin}});
  return channels_ == 3 ? view : make_gray(view);
}

}  // namespace feedline
