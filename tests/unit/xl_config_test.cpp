#include "dom0-mediator/transport/xen/xl_config.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

namespace vmcg {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

class XlConfigTest : public testing::Test {
protected:
    void SetUp() override {
        std::string path = testing::TempDir() + "xl-config-XXXXXX";
        ASSERT_NE(::mkdtemp(path.data()), nullptr);
        folder_ = path;
        fs::create_directory(folder_ / "auto");
    }
    void TearDown() override { fs::remove_all(folder_); }

    fs::path write(const std::string& name, const std::string& text) const {
        std::ofstream(folder_ / name, std::ios::binary) << text;
        return folder_ / name;
    }

    // The settings as text, "none" without a vmcg line, or the error.
    static std::string describe(const Result<std::optional<Settings>>& result) {
        if (!result) {
            return "error: " + result.error().message;
        }
        const std::optional<Settings>& settings = *result;
        return settings ? testing::PrintToString(format_settings(*settings)) : "none";
    }

    std::string read(const std::string& text) const {
        const auto config = read_xl_config(write("desk.cfg", text));
        if (!config) {
            return describe(config.error());
        }
        EXPECT_EQ(config->name, "desk");
        return describe(config->settings);
    }

    std::string find(const std::string& name) const {
        return describe(find_xl_settings(std::array{folder_, folder_ / "auto", folder_ / "missing"}, name));
    }

    static std::string weight(uint32_t value) { return describe(std::optional(Settings{.weight = value})); }

    fs::path folder_;
};

struct Spelling {
    const char* name;
    const char* text;
};

constexpr Spelling spellings[] = {
    {"Clean", "name = 'desk'\nvmcg = [ 'weight=512,cap=50' ]\n"},
    {"DoubleQuotes", "name = \"desk\"\nvmcg = [ \"weight=512,cap=50\" ]\n"},
    {"SeveralLines", "name = 'desk'\nvmcg = [\n  'weight=512',\n  'cap=50'\n]\n"},
    {"Comments",
     "# vmcg = [ 'weight=1' ]\nname = 'desk' # ours\nvmcg = [ # the GPU\n'weight=512,cap=50' ] #\n"},
    {"TrailingCommas", "name = 'desk'\nvmcg = [ 'weight=512,cap=50,', ]\n"},
    {"Appended", "name = 'desk'\nvmcg = [ 'weight=512' ]\nvmcg += [ 'cap=50' ]\n"},
    {"AppendedToNothing", "name = 'desk'\nvmcg += [ 'weight=512,cap=50' ]\n"},
    {"Replaced", "name = 'desk'\nvmcg = [ 'reserve=9' ]\nvmcg = [ 'weight=512,cap=50' ]\n"},
    {"Spaces", "name\t=\t'desk'\n  vmcg   =   [ ' weight = 512 , cap = 50 ' ]  \n"},
    {"NoSpaces", "name='desk';vmcg=['weight=512,cap=50']\n"},
    {"Crlf", "name = 'desk'\r\n\r\nvmcg = [\r\n'weight=512,cap=50',\r\n]\r\n"},
    {"Cr", "# ours\rname = 'desk'\rvmcg = [ 'weight=512,cap=50' ]\r"},
    {"NoBreakSpaces", "name =\xc2\xa0'desk'\nvmcg\xc2\xa0= [ 'weight=512,cap=50' ]\n"},
    {"ByteOrderMark", "\xef\xbb\xbfname = 'desk'\nvmcg = [ 'weight=512,cap=50' ]\n"},
    {"NoLastLineEnd", "name = 'desk'\nvmcg = [ 'weight=512,cap=50' ]"},
    {"NoList", "name = 'desk'\nvmcg = 'weight=512,cap=50'\n"},
    {"AmongOtherKeys", "vmcg = [ 'weight=512,cap=50' ]\ncap = 7\nvif = [ 'bridge=br0' ]\nname = 'desk'\n"},
};

class XlSpellingTest : public XlConfigTest, public testing::WithParamInterface<size_t> {};

TEST_P(XlSpellingTest, ReadsAsACleanFile) {
    EXPECT_EQ(read(spellings[GetParam()].text), R"({ "weight=512", "cap=50" })");
}

INSTANTIATE_TEST_SUITE_P(All, XlSpellingTest, testing::Range(size_t{0}, std::size(spellings)),
                         [](const auto& test) { return spellings[test.param].name; });

TEST_F(XlConfigTest, NoLineGivesNothing) {
    EXPECT_EQ(read("name = 'desk'\n# vmcg = [ 'weight=512' ]\n"), "none");
}

TEST_F(XlConfigTest, AnEmptyLineGivesTheDefaults) {
    EXPECT_EQ(read("name = 'desk'\nvmcg = [ ]\n"), "{}");
    EXPECT_EQ(read("name = 'desk'\nvmcg = [ '' ]\n"), "{}");
}

TEST_F(XlConfigTest, AnUnknownKeyIsNamedWithItsFile) {
    EXPECT_THAT(read("name = 'desk'\nvmcg = [ 'wieght=512' ]\n"),
                AllOf(HasSubstr("desk.cfg: "), HasSubstr("unknown key \"wieght\"")));
}

TEST_F(XlConfigTest, ABadValueIsNamedWithItsFile) {
    for (const std::string value : {"0", "65536", "-1", "1.5", "heavy", ""}) {
        EXPECT_THAT(read("name = 'desk'\nvmcg = [ 'weight=" + value + "' ]\n"),
                    AllOf(HasSubstr("desk.cfg: "), HasSubstr("bad weight \"" + value + '"')));
    }
}

TEST_F(XlConfigTest, ALineOfAnotherShapeIsRefused) {
    EXPECT_THAT(read("name = 'desk'\nvmcg = 1\n"), HasSubstr("KEY=VALUE"));
    EXPECT_THAT(read("name = 'desk'\nvmcg = [ [ 'weight=512' ] ]\n"), HasSubstr("a list inside the list"));
}

TEST_F(XlConfigTest, ASyntaxErrorHasItsLine) {
    EXPECT_THAT(read("name = 'desk'\n\nvmcg = [ weight=512 ]\n"), HasSubstr("desk.cfg:3: "));
    EXPECT_THAT(read("name = 'desk'\n\nvmcg =\n"), HasSubstr("desk.cfg:3: "));
}

TEST_F(XlConfigTest, WhatIsNoGuestsFileIsRefused) {
    EXPECT_THAT(read("vmcg = [ ]\n"), HasSubstr("no name"));
    EXPECT_THAT(read(std::string("n\0a\0", 4)), HasSubstr("not an xl.cfg file"));
    EXPECT_THAT(read("name = 'desk'" + std::string(1U << 20, '\n')), HasSubstr("at most 1 MiB"));
    for (const fs::path& path : {folder_ / "missing.cfg", folder_}) {
        const auto config = read_xl_config(path);
        ASSERT_FALSE(config);
        EXPECT_THAT(config.error().message, HasSubstr(path.string() + ": cannot read it"));
    }
}

TEST_F(XlConfigTest, AGuestIsFoundByTheNameInsideItsFile) {
    write("desk.cfg", "name = 'other'\nvmcg = [ 'weight=1' ]\n");
    write("auto/10-first", "name = 'desk'\nvmcg = [ 'weight=2' ]\n");
    EXPECT_EQ(find("desk"), weight(2));
    EXPECT_EQ(find("other"), weight(1));
    EXPECT_EQ(find("absent"), "none");
}

TEST_F(XlConfigTest, TheNamesakeWinsAndBackUpsNever) {
    for (const char* file : {"desk.cfg~", "desk.cfg.bak", "desk.cfg.dpkg-old", ".desk.cfg.swp"}) {
        write(file, "name = 'desk'\nvmcg = [ 'weight=1' ]\n");
    }
    EXPECT_EQ(find("desk"), "none");
    write("a.cfg", "name = 'desk'\nvmcg = [ 'weight=2' ]\n");
    EXPECT_EQ(find("desk"), weight(2));
    write("auto/desk.cfg", "name = 'desk'\nvmcg = [ 'weight=3' ]\n");
    EXPECT_EQ(find("desk"), weight(3));
}

TEST_F(XlConfigTest, ABrokenFileMattersOnlyToItsOwnGuest) {
    write("a.cfg", "name = 'syntax'\nvmcg = [ 'weight=1'\n");
    write("b.cfg", "name = 'value'\nvmcg = [ 'cap=101' ]\n");
    write("c.cfg", "name = 'desk'\nvmcg = [ 'weight=2' ]\n");
    EXPECT_EQ(find("desk"), weight(2));
    EXPECT_THAT(find("syntax"), HasSubstr("a.cfg:"));
    EXPECT_THAT(find("value"), AllOf(HasSubstr("b.cfg: "), HasSubstr("bad cap \"101\"")));
}

TEST_F(XlConfigTest, ADanglingLinkHidesNoOtherFile) {
    for (const char* link : {"auto/a.cfg", "auto/m.cfg", "auto/z.cfg"}) {
        fs::create_symlink("gone.cfg", folder_ / link);
    }
    write("auto/n.cfg", "name = 'desk'\nvmcg = [ 'weight=2' ]\n");
    EXPECT_EQ(find("desk"), weight(2));
}

TEST_F(XlConfigTest, ANameIsNeverAPath) {
    write("auto/desk.cfg", "name = 'auto/desk'\nvmcg = [ 'weight=2' ]\n");
    EXPECT_EQ(describe(find_xl_settings(std::array{folder_}, "auto/desk")), "none");
}

}  // namespace
}  // namespace vmcg
