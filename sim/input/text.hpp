#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

// Every file that users write is read through this folder, so all get the same encodings and limits.
namespace verbstorm::input {

inline constexpr std::size_t max_file_bytes = std::size_t{1} << 20;

// The file's bytes. Throws BadInput if it cannot be read, or is too large.
std::string read(const std::filesystem::path& file);

// What read() has taken from pipes and the like, by the name given. No other process can read it there again.
const std::map<std::string, std::string>& read_from_streams();

// UTF-8 with no byte-order mark and plain line ends.
std::string to_text(std::string_view bytes);

// Letter case does not count, and a hyphen is as good as an underscore.
bool same_word(std::string_view left, std::string_view right);

// Calls `take` with each line that is neither blank nor a comment, trimmed, and with its place:
// "known.supp:3".
void for_each_line(std::string_view text, const std::string& file_name,
                   const std::function<void(std::string_view line, const std::string& place)>& take);

}  // namespace verbstorm::input
