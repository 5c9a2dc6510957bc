//! The socket between rdrv and a helper: whole messages, and open files with them.
//!
//! This uses rustix, which returns the received descriptors as `OwnedFd`s. nix would need `unsafe`.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Space for a sandbox's stdin, stdout and stderr.
const ANCILLARY_SIZE: usize = rustix::cmsg_space!(ScmRights(3));

pub fn send(
    socket: BorrowedFd<'_>,
    message: &impl Serialize,
    files: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let body = rmp_serde::to_vec(message).map_err(io::Error::other)?;
    let bytes = [&body.len().to_ne_bytes()[..], &body].concat();
    let mut space = [MaybeUninit::uninit(); ANCILLARY_SIZE];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(files));
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let parts = [IoSlice::new(rest)];
        let send = || rustix::net::sendmsg(socket, &parts, &mut ancillary, SendFlags::NOSIGNAL);
        rest = &rest[retry_on_intr(send)?..];
        ancillary.clear();
    }
    Ok(())
}

/// Fails once the other side has hung up.
pub fn receive<T: DeserializeOwned>(socket: BorrowedFd<'_>) -> io::Result<(T, Vec<OwnedFd>)> {
    let (mut length, mut files) = ([0; size_of::<usize>()], Vec::new());
    fill(socket, &mut length, &mut files)?;
    let mut body = vec![0; usize::from_ne_bytes(length)];
    fill(socket, &mut body, &mut files)?;
    Ok((rmp_serde::from_slice(&body).map_err(io::Error::other)?, files))
}

fn fill(socket: BorrowedFd<'_>, mut rest: &mut [u8], files: &mut Vec<OwnedFd>) -> io::Result<()> {
    while !rest.is_empty() {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_SIZE];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let (mut parts, flags) = ([IoSliceMut::new(rest)], RecvFlags::CMSG_CLOEXEC);
        let count =
            retry_on_intr(|| rustix::net::recvmsg(socket, &mut parts, &mut ancillary, flags))?
                .bytes;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                files.extend(received);
            }
        }
        rest = &mut rest[count..];
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_message_larger_than_the_socket_holds_arrives_whole_with_its_file() {
        let ((near, far), (mut reader, writer)) =
            (UnixStream::pair().unwrap(), io::pipe().unwrap());
        let message = "x".repeat(4 << 20);
        let (received, mut files) = std::thread::scope(|scope| {
            scope.spawn(|| send(near.as_fd(), &message, &[writer.as_fd()]).unwrap());
            receive::<String>(far.as_fd()).unwrap()
        });
        assert!(received == message && files.len() == 1);
        std::fs::File::from(files.remove(0)).write_all(b"through").unwrap();
        drop((writer, near));
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        assert_eq!(text, "through");
        assert!(receive::<String>(far.as_fd()).is_err());
    }
}
