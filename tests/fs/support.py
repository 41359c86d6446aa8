from graphrt import fs


def write(path, data=b"data"):
    with fs.new_writable_file(path) as file:
        file.append(data)
    return path


def read(path):
    with fs.new_random_access_file(path) as file:
        return file.read()
