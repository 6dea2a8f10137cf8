#include <rtrs/rnbd.hpp>

int main() {
  const auto address = rtrs::Address::parse("ip:192.0.2.1");
  return address && address->to_string() == "ip:192.0.2.1" ? 0 : 1;
}
