#include "sim/targets/rtrs/rnbd/model.hpp"

#include <algorithm>
#include <cerrno>
#include <filesystem>

namespace verbstorm::scenario::rnbd {
namespace {

// The entry, or why no open of this name can succeed.
std::pair<Entry, int> resolve(std::string_view name) {
  if (name.size() > 254) return {{}, ENAMETOOLONG};
  name.remove_prefix(std::min(name.find_first_not_of('/'), name.size()));
  const std::filesystem::path parts(name);
  if (name.empty() || std::find(parts.begin(), parts.end(), "..") != parts.end()) return {{}, EINVAL};
  constexpr int errors[] = {ENOENT, 0, EISDIR, ENODEV, EACCES};
  const Entry entry = look_up(name);
  return {entry, errors[static_cast<std::size_t>(entry.kind)]};
}

}  // namespace

void Model::server_started(const ServerSettings& settings) {
  server_started_ = ++now_;
  read_only_ = settings.read_only;
  lying_ = settings.lie != ServerSettings::Lie::none;
  least_room_ = std::min<std::uint64_t>(least_room_, settings.chunk_size - header_room);
  most_room_ = std::max<std::uint64_t>(most_room_, settings.chunk_size - header_room);
  for (Open& open : sessions_) {
    open.doubted = true;
    if (open.closed) open.let_go = std::min(open.let_go, now_);
  }
}

Model::Session Model::opening(int client, std::string_view device, Access access) {
  const auto [entry, refusal] = resolve(device);
  const bool name_comes_first = refusal == ENAMETOOLONG || refusal == EINVAL;
  sessions_.push_back({client, entry.file,
                       read_only_ && access != Access::read_only && !name_comes_first ? EROFS : refusal,
                       access, ++now_});
  files_[entry.file].migrated |= access == Access::migration;
  return sessions_.size() - 1;
}

std::optional<int> Model::open_error(Session session) const {
  const Open& own = sessions_[session];
  if (server_started_ > own.began) return std::nullopt;
  if (lying_ && own.refusal != ENAMETOOLONG) return EPROTO;
  if (own.refusal != 0 || own.access == Access::read_only) return own.refusal;
  int sure_writers = 0;
  int possible_writers = 0;
  for (const Open& other : sessions_) {
    if (&other == &own || other.file != own.file || other.access == Access::read_only) continue;
    sure_writers += other.held_since < own.began && !other.doubted && !other.closed ? 1 : 0;
    possible_writers += other.let_go > own.began ? 1 : 0;
  }
  const int room = own.access == Access::migration ? 2 : 1;
  if (sure_writers >= room) return EPERM;
  // An open that is sent again may find its own first copy in the way.
  return possible_writers < room && !own.doubted ? std::optional(0) : std::nullopt;
}

void Model::opened(Session session) {
  sessions_[session].held_since = ++now_;
}

void Model::closing(Session session) {
  sessions_[session].held_since = not_yet;
}

void Model::doubt(Session session) {
  sessions_[session].doubted = true;
}

void Model::closed(Session session) {
  Open& open = sessions_[session];
  open.closed = true;
  if (!open.doubted) open.let_go = ++now_;
}

bool Model::may_be_too_long(const Command& command) const {
  using enum Io::Mix;
  return command.operation != flush && command.operation != discard && command.operation != write_zeroes &&
         command.size > least_room_;
}

std::optional<int> Model::command_error(Session session, const Command& command) const {
  const Open& open = sessions_[session];
  if (command.operation == Io::Mix::flush) return 0;
  if (command.changes() && open.access == Access::read_only) return EROFS;
  if (may_be_too_long(command)) return command.size > most_room_ ? std::optional(EMSGSIZE) : std::nullopt;

  const bool whole = command.size > 0 && command.size % sector_size == 0 && command.offset % sector_size == 0;
  return whole && command.offset + command.size <= capacity_of(open.file) ? 0 : EINVAL;
}

Model::Moment Model::begin(Session session, const Command& command) {
  under_way_.push_back(++now_);
  auto& sectors = files_[file_of(session)].sectors;
  for (std::uint64_t at = 0; command.changes() && at < command.size; at += sector_size) {
    std::vector<Version>& versions =
        sectors.try_emplace((command.offset + at) / sector_size, 1).first->second;
    std::erase_if(versions, [&](const Version& version) { return version.replaced < under_way_.front(); });
    versions.push_back({command.content, session, now_, not_yet, false});
  }
  return now_;
}

// A change that succeeds replaces those that were over before it began. One that had failed may still be on
// its way, unless the same client gave it up or there has never been room for two writers. A discard is only
// advice.
void Model::end(Session session, const Command& command, Moment began, bool succeeded) {
  std::erase(under_way_, began);
  ++now_;
  File& file = files_[file_of(session)];
  const bool sure = succeeded && command.operation != Io::Mix::discard;
  for (std::uint64_t at = 0; command.changes() && at < command.size; at += sector_size) {
    for (Version& version : file.sectors.at((command.offset + at) / sector_size)) {
      if (version.began == began) {
        version.ended = now_;
        version.took_effect = succeeded;
      } else if (sure && version.ended < began &&
                 (version.took_effect || !file.migrated ||
                  sessions_[version.writer].client == sessions_[session].client)) {
        version.replaced = std::min(version.replaced, now_);
      }
    }
  }
}

bool Model::any_version(int file, std::uint64_t sector,
                        const std::function<bool(const Version&)>& matches) const {
  const auto found = files_[file].sectors.find(sector);
  return found == files_[file].sectors.end() ? matches({}) : std::ranges::any_of(found->second, matches);
}

bool Model::may_hold(int file, std::uint64_t sector, Content content, Moment since) const {
  return any_version(file, sector, [&](const Version& version) {
    return version.content == content && version.replaced > since;
  });
}

bool Model::is_no_older(int file, std::uint64_t sector, Content content, Moment began) const {
  return any_version(file, sector, [&](const Version& version) {
    return version.content == content && (version.ended > began || version.replaced == not_yet);
  });
}

std::vector<std::uint64_t> Model::changed_sectors(int file, std::optional<Session> by) const {
  std::vector<std::uint64_t> numbers;
  const auto counts = [&](const Version& version) {
    return version.began != 0 && version.writer == by && version.took_effect && version.replaced == not_yet &&
           !files_[file].migrated;
  };
  for (const auto& [number, versions] : files_[file].sectors) {
    if (!by || std::ranges::any_of(versions, counts)) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace verbstorm::scenario::rnbd
