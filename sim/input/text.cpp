#include "sim/input/text.hpp"

#include <fmt/core.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"

namespace verbstorm::input {
namespace {

std::map<std::string, std::string> streams;

// /dev/stdin may stand for a regular file, but not in the guest.
bool is_stream(const std::filesystem::path& file) {
  return file == "/dev/stdin" || file.parent_path().filename() == "fd" || !is_regular_file(file);
}

}  // namespace

std::string read(const std::filesystem::path& file) {
  // One byte past the limit is enough to refuse it, and the file may have no end.
  std::string bytes(max_file_bytes + 1, '\0');
  std::ifstream stream(file, std::ios::binary);
  if (stream) stream.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  if (!stream.is_open() || stream.bad())
    throw BadInput(fmt::format("cannot read {}: {}", file.string(), std::strerror(errno)));
  bytes.resize(static_cast<std::size_t>(stream.gcount()));
  if (bytes.size() > max_file_bytes)
    throw BadInput(
        fmt::format("{}: larger than {} MiB; split the file", file.string(), max_file_bytes >> 20));
  if (is_stream(file)) streams.emplace(file, bytes);
  return bytes;
}

const std::map<std::string, std::string>& read_from_streams() {
  return streams;
}

std::string to_text(std::string_view bytes) {
  const auto size = static_cast<std::int32_t>(bytes.size());
  std::int32_t mark = 0;
  UErrorCode status = U_ZERO_ERROR;
  const char* encoding = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
  std::string text;
  // Web pages and word processors turn spaces into no-break spaces, which nobody can see.
  return icu::UnicodeString(bytes.data() + mark, size - mark, encoding != nullptr ? encoding : "UTF-8")
      .findAndReplace(u"\r\n", u"\n")
      .findAndReplace(u"\r", u"\n")
      .findAndReplace(u"\u00a0", u" ")
      .toUTF8String(text);
}

bool same_word(std::string_view left, std::string_view right) {
  const auto fold = [](unsigned char letter) {
    return letter == '-' || letter == ' ' ? '_' : std::tolower(letter);
  };
  return std::ranges::equal(trim(left), trim(right), {}, fold, fold);
}

void for_each_line(std::string_view text, const std::string& file_name,
                   const std::function<void(std::string_view line, const std::string& place)>& take) {
  std::istringstream lines{std::string(text)};
  int number = 0;
  for (std::string whole; std::getline(lines, whole);) {
    const std::string place = fmt::format("{}:{}", file_name, ++number);
    if (std::ranges::any_of(whole, [](unsigned char byte) { return byte < ' ' && byte != '\t'; }))
      throw BadInput(place + ": a control character; save this as a text file in UTF-8");
    if (const std::string_view line = trim(whole); !line.empty() && !line.starts_with('#')) take(line, place);
  }
}

}  // namespace verbstorm::input
