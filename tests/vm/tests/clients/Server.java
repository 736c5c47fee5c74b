import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.security.KeyStore;
import java.security.Provider;
import java.security.Security;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;

/** Prints a port, and greets one client there over TLS, with a key from the token of tinkey.cfg. */
final class Server {
    public static void main(String[] arguments) throws Exception {
        Provider tinkey = Security.getProvider("SunPKCS11").configure("tinkey.cfg");
        Security.addProvider(tinkey);
        KeyStore keyStore = KeyStore.getInstance("PKCS11", tinkey);
        keyStore.load(null, "none".toCharArray());

        KeyManagerFactory factory = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
        factory.init(keyStore, null);
        SSLContext context = SSLContext.getInstance("TLSv1.3");
        context.init(factory.getKeyManagers(), null, null);
        try (ServerSocket listener = context.getServerSocketFactory().createServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            System.out.println(listener.getLocalPort());
            try (Socket client = listener.accept()) {
                client.getOutputStream().write("hello from Java\n".getBytes());
            }
        }
    }
}
