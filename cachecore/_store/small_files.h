/* Reading a small file in four system calls. Windows has no store in a folder. */
#ifdef _WIN32

#define pf_read_whole(path, buffer, room, most_seconds) (0)

#else

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Its size: -1 if it is missing, and 0 if it can't be read or doesn't fit. One that is older than so
   many seconds is touched. */
static Py_ssize_t pf_read_whole(const char *path, char *buffer, size_t room, double most_seconds) {
    struct stat status;
    Py_ssize_t size = 0;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) return errno == ENOENT ? -1 : 0;
    if (fstat(descriptor, &status) == 0 && (size_t)status.st_size <= room) {
        size = read(descriptor, buffer, (size_t)status.st_size);
        if (difftime(time(NULL), status.st_mtime) > most_seconds) futimens(descriptor, NULL);
    }
    close(descriptor);
    return size < 0 ? 0 : size;
}

#endif
