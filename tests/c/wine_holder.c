// Runs a command while it holds a file open as a virus scanner may, so that nobody can rename it for a second.
// Usage: holder FILE PROGRAM ARGUMENTS...

#include <process.h>
#include <windows.h>

enum { HOLD_MILLISECONDS = 1000, POLL_MILLISECONDS = 10 };

static int has_temporary_file(void) {
    WIN32_FIND_DATAA found;
    HANDLE search = FindFirstFileA(".probelink-*", &found);
    return search != INVALID_HANDLE_VALUE && FindClose(search);
}

int main(int count, char **words) {
    if (count < 3) {
        return 2;
    }
    HANDLE held = CreateFileA(words[1], GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    if (held == INVALID_HANDLE_VALUE) {
        return 2;
    }
    intptr_t child = _spawnv(_P_NOWAIT, words[2], (const char *const *)words + 2);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): _spawnv gives a handle as an integer.
    while (!has_temporary_file() && WaitForSingleObject((HANDLE)child, POLL_MILLISECONDS) == WAIT_TIMEOUT) {
    }
    Sleep(HOLD_MILLISECONDS);
    CloseHandle(held);
    int status = 2;
    _cwait(&status, child, 0);
    return status;
}
